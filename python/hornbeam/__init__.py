"""Fast, reproducible decision trees and boosting."""
