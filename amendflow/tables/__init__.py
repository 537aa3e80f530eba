"""Users' tables: reading files, working out what columns hold, and parsing them. No torch."""
