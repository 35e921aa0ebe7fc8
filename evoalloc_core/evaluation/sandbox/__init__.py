"""The fork server and its children. They run on the user's interpreter: Python 3.9+, standard library only.

Three processes exchange lines of JSON, one reply to a request: host, fork server, child. The server forks a
child on `open`, relays each `ask` to it under a deadline, and then removes every trace of it.
"""
