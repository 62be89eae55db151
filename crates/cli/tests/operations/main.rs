//! A server with a store, as an operator runs it: beside real PostgreSQL and HAProxy, and with faults.

mod audits;
mod backups;
mod cluster;
mod commands;
mod connections;
mod crashes;
mod custodians;
mod exits;
mod formats;
mod guarantees;
mod key_places;
mod leases;
mod lifetimes;
mod limits;
mod logins;
mod master_keys;
mod memory;
mod neighbours;
mod outputs;
mod pods;
mod restores;
mod rollbacks;
mod running;
mod support;
mod tampering;
