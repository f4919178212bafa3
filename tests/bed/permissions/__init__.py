"""What a deployment grants, held against what the functions use."""
