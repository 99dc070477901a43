"""What a `Problem` is made of, as objects, as arrays for compiled code, and as a file."""
