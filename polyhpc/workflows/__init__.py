"""Jobs that join the other parts: campaigns, studies and the demo."""
