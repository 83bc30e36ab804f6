"""Put real values back, for those who may have them."""
