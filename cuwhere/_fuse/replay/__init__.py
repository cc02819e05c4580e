"""Runs a call: it binds real arrays to the registers of a log, and runs the programs that follow.

Only this layer sees arrays. Rules and the scheduler are pure, so each of their answers is cached.
"""
