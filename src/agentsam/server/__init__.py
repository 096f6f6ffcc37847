"""The HTTP control plane. It parses requests, calls control and renders the replies."""
