"""What is concluded from the facts: budgets, findings and outages."""
