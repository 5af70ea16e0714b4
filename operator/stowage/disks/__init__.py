"""The node agent that stores sticky disks and moves them between nodes. Start reading at agent.py."""
