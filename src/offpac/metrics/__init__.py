"""What a run can record besides its return and gap."""
