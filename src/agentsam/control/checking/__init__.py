"""`agentsam check`: a task with no agent, whose first tree is the change to judge."""
