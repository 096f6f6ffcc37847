"""Brand compliance: a policy scanner. Its findings are informational, and not legal advice."""
