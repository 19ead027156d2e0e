"""What annotation's results say about their own worth."""

NOTICE = "This is a research tool. It is not for diagnosis."
RELATED = "Its group or its scan trained the model, so its answers prove little."
