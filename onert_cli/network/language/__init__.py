"""A language model bound to its tokenizer, its template and its samples."""
