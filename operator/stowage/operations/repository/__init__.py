"""Works on all jobs and stacks in files and folders, without a cluster. Start reading at assess.py."""
