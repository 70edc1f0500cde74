# frozen_string_literal: true

require "fileutils"
require "open3"
require_relative "../../integration/support/shop"

# Debian's Redmine, a real Rails application, under Puma on a free port of 127.0.0.1. The first use
# copies it into the cache and fills an SQLite database.
class Redmine < Shop
  PACKAGE = "/usr/share/redmine"
  FOLDER = "#{ENV.fetch('XDG_CACHE_HOME', "#{Dir.home}/.cache")}/memattach/bench-redmine".freeze
  SETTINGS = { "RAILS_ENV" => "production", "SECRET_KEY_BASE" => "benchmark" * 4 }.freeze
  # These take the place of the package's links into /etc and /var.
  OWN_FILES = {
    "config/database.yml" => "production: {adapter: sqlite3, database: db/bench.sqlite3}\n",
    "config/multitenancy_environment.rb" =>
      "require 'redmine/multi_tenancy'\nRedmine.define_singleton_method(:root) { Rails.root }\n",
    "Gemfile.local" => "gem 'puma'\n"
  }.freeze

  def self.install
    return if File.exist?("#{FOLDER}/installed")
    raise Failure, "Redmine is missing; run `test/setup bench`" unless File.directory?(PACKAGE)

    copy
    fill = ["exec", "ruby", "-r./config/environment", "#{FIXTURES}/bench/redmine_data.rb"]
    [%w[install --local], %w[exec rake db:migrate], fill].each do |words|
      said, status = Open3.capture2e(SETTINGS, "bundle", *words, chdir: FOLDER)
      raise Failure, said unless status.success?
    end
    FileUtils.touch("#{FOLDER}/installed")
  end

  # For a process that loads the application by itself.
  def self.environment
    install
    SETTINGS.merge("REDMINE" => FOLDER)
  end

  def self.copy
    FileUtils.rm_rf(FOLDER)
    FileUtils.mkdir_p(%w[log tmp files plugins].map { "#{FOLDER}/#{_1}" })
    system("cp", "-a", "#{PACKAGE}/.", FOLDER, exception: true)
    FileUtils.rm_f(["instances", "Gemfile.lock", *OWN_FILES.keys].map { "#{FOLDER}/#{_1}" })
    OWN_FILES.each { |name, text| File.write("#{FOLDER}/#{name}", text) }
    File.write("#{FOLDER}/Gemfile", File.read("#{PACKAGE}/Gemfile").gsub(PACKAGE, FOLDER))
  end

  def initialize(workers: 0, env: {})
    self.class.install
    super(workers:, env: SETTINGS.merge(env))
  end

  private

  def folder = FOLDER

  def command(workers)
    ["sh", "-c", "exec bundle exec puma -b tcp://127.0.0.1:0 -t 5:5 -w #{workers} --preload >&2"]
  end

  def next_page
    ["/", "/projects/shop", "/projects/shop/issues?page=#{@random.rand(1..12)}", "/issues.json",
     "/projects/shop/activity", *Array.new(5) { "/issues/#{@random.rand(1..300)}" }]
      .sample(random: @random)
  end
end
