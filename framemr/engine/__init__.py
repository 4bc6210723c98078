"""Running a job: its stages, their tasks, and what is kept between them."""
