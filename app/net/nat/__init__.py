"""Connects peers that are behind routers: port mapping, hole punching and relays."""
