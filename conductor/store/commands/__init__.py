"""The journal of commands, and the service that submits them and waits for their results."""
