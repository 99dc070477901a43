"""One run: `worker` makes its env, picks one of `learners`, trains it on a `budget`, and takes `measures`."""
