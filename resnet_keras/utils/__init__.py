"""Tools that need no model: errors, files, tables, hardware and images."""
