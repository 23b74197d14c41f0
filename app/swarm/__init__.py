"""Joins the engine, the store and the network: fetching, donating, and computing on peers."""
