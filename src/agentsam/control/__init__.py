"""The one control API. It wires the layers together."""
