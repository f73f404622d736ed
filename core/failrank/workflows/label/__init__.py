"""Who is offered which image, and how answers come in and go out."""
