"""What earlier versions of Blocks had, and brickutils has nothing like."""
