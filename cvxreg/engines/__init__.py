"""Algorithms that trace a program. Each looks at blocks of numbers, never at term classes."""
