"""Stand-ins for the controllers that act on the same Nodes and instances as node-usher."""
