"""One exchange with a model, without I/O: its tries, their endings, and what the client gets."""
