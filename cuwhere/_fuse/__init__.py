"""`fuse`: capture a call's operations, record them in a log, schedule that, and run the program."""
