"""Predictions in SQL: SQLite, MySQL, MariaDB or SingleStore."""
