//! The leveretctl command.
