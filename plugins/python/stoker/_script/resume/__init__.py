"""This saves a script between its updates, and resumes it exactly."""
