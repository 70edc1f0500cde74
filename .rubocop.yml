AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false
  Exclude:
    - build*/**/*

Layout/LineLength:
  Max: 100

# A test reads best as one straight story, so only the length of methods is limited.
Metrics:
  Enabled: false
Metrics/MethodLength:
  Enabled: true
  Max: 40
  CountAsOne: [array, hash, heredoc]

Naming/VariableNumber:
  Enabled: false
Style/Documentation:
  Enabled: false
Style/FormatStringToken:
  Enabled: false
Style/StringLiterals:
  EnforcedStyle: double_quotes
