"""SSH through fabric, with the settings and the host keys that OpenSSH itself would use."""
