"""The smallest parts of a compiled learner: records, a hash index and schedules."""
