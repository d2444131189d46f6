"""`watchdogd run`: one program, watched for as long as it lives."""
