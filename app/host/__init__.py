"""The PC that Potluck runs on: its power, load and network, its sleep and its login."""
