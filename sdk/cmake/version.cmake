# The version of the program and of its SDK, which also builds alone.
set(PLUGBENCH_VERSION 0.1.0)
