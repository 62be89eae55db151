//! SM2's key exchange.
