"""What is known of an open project: its models, its signals and its audits."""
