"""Users' own tables: reading files, telling what each column holds, and encoding it as numbers."""
