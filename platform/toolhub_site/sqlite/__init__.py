"""Django's SQLite backend, on the recent SQLite that cysqlite's wheels hold.

Python's own SQLite is often older than 3.51.3, which fixed a race that can corrupt a database in WAL mode:
https://sqlite.org/wal.html#walresetbug

Open the database only through Django. A second copy of SQLite in the process cannot see the locks of this one,
and closing any other descriptor of the file releases them.
"""
