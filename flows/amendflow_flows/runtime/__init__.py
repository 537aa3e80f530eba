"""Processes: the servers that commands share, and what keeps them from outliving their users."""
