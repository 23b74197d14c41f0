"""This PC's view of the swarm: who is there, what they hold, and what is said to them."""
