"""Chats and texts, as the tokens that a language model learns to continue."""
