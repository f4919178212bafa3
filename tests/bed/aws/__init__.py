"""AWS: moto, behind a layer that behaves as AWS does where moto differs."""
