"""The conductor's one thread: it takes everything from one queue, decides, stores, and only then acts."""
