"""What front ends ask of the node, and what it answers. Importing it loads no engine."""
