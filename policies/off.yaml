# Logs each request and forwards it as it came. Nothing is bounded.
enabled: false
