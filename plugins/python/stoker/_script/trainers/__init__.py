"""This logs, saves and resumes the Trainers of Hugging Face and Lightning, with no edit."""
