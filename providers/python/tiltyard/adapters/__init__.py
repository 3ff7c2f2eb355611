"""What a trainer calls to have Tiltyard play its episodes. Each module imports only its own trainer."""
