"""Finds peers: by mDNS at home, and by the DHT and gossip on the internet."""
