"""A launch: its plan and checks, the supervisor and its guards, and tidying up after it."""
